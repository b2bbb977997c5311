import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** HDFS on loopback, in the given directory. Prints its two ports, and runs until its input ends. */
public class MiniCluster {
    public static void main(String[] arguments) throws Exception {
        Configuration settings = new HdfsConfiguration();
        settings.setInt("dfs.replication", 1);
        settings.set("dfs.datanode.hostname", "127.0.0.1");
        MiniDFSCluster cluster = new MiniDFSCluster.Builder(settings, new File(arguments[0])).build();
        cluster.waitActive();
        cluster.getFileSystem().mkdirs(new Path("/data"));
        int webPort = cluster.getNameNode().getHttpAddress().getPort();
        System.out.println(cluster.getNameNodePort() + " " + webPort);
        System.in.read();
        Runtime.getRuntime().halt(0);
    }
}
