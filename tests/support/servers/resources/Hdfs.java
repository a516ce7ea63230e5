import java.io.File;
import java.util.Scanner;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;

/** Two NameNodes and a DataNode. Each line of standard input makes the other NameNode active. */
public class Hdfs {
  public static void main(String[] arguments) throws Exception {
    Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    var conf = new HdfsConfiguration();
    var service = new MiniDFSNNTopology.NSConf("testcluster");
    for (String name : conf.getStrings("dfs.ha.namenodes.testcluster")) {
      String suffix = "testcluster." + name;
      int rpcPort = conf.getSocketAddr("dfs.namenode.rpc-address." + suffix, "", 0).getPort();
      int httpPort = conf.getSocketAddr("dfs.namenode.http-address." + suffix, "", 0).getPort();
      service.addNN(new MiniDFSNNTopology.NNConf(name).setIpcPort(rpcPort).setHttpPort(httpPort));
    }
    var cluster = new MiniDFSCluster.Builder(conf, new File("data").getAbsoluteFile())
        .nnTopology(new MiniDFSNNTopology().addNameservice(service)).build();
    var input = new Scanner(System.in);
    for (int active = 0; ; active = 1 - active) {
      cluster.transitionToActive(active);
      // The lease of a dead writer expires after 20 s instead of the default 60 s.
      cluster.setLeasePeriod(20_000, 1_200_000, active);
      System.out.println("Active: " + active);
      if (!input.hasNextLine()) Runtime.getRuntime().halt(0);
      input.nextLine();
      cluster.transitionToStandby(active);
    }
  }
}
